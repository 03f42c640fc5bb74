"""The applications of frameworks.py: one weather agent in pydantic-ai, and one in LangGraph."""

import functools
import threading

import llmeval

_first_call = threading.Lock()


def get_weather(city: str) -> str:
    """The weather in a city."""
    return f"sunny in {city}"


@functools.cache
def pydantic_agent():
    """It is imported within the first try, and no provider is ever set."""
    from pydantic_ai import Agent

    Agent.instrument_all()
    return Agent("openai-chat:gpt-4o", tools=[get_weather])


@functools.cache
def graph():
    """The provider is the application's own, and is given only to the instrumentor."""
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from opentelemetry.sdk.trace import TracerProvider

    LangChainInstrumentor().instrument(tracer_provider=TracerProvider())
    return create_agent(ChatOpenAI(model="gpt-4o", use_responses_api=False), [get_weather])


@functools.cache
def instrument_sdk() -> None:
    from openinference.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()


async def pydantic_ai(call: llmeval.Call) -> str:
    return (await pydantic_agent().run(call.prompt)).output


async def pydantic_ai_and_sdk(call: llmeval.Call) -> str:
    instrument_sdk()
    return await pydantic_ai(call)


async def langgraph(call: llmeval.Call) -> str:
    return (await graph().ainvoke({"messages": call.messages}))["messages"][-1].content


async def langgraph_and_sdk(call: llmeval.Call) -> str:
    instrument_sdk()
    return await langgraph(call)


def langgraph_in_threads(call: llmeval.Call) -> str:
    with _first_call:
        agent = graph()
    return agent.invoke({"messages": call.messages})["messages"][-1].content
